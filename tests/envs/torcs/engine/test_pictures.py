import gymnasium as gym
import numpy as np
import pytest

from paceline.core.errors import UsageError
from paceline.envs.torcs.plot import plot_racing_line
from tests.envs.torcs.drivers import follow_road, play


def test_camera_and_video_follow_the_car_across_resets_and_tracks(make, xvfb):
    env = make(camera=True, render_mode="rgb_array", track=["g-track-1", "michigan"])

    def pictures(seed):
        steps = play(env, lambda observation: follow_road(observation["sensors"]), steps=25, seed=seed)
        assert steps[-1][0] in env.observation_space
        return steps[0][0]["camera"], steps[-1][0]["camera"], env.render()

    early, late, frame = pictures(2)
    assert frame.shape == (480, 640, 3) and frame.dtype == np.uint8
    assert np.abs(early.astype(int) - late).mean() > 1
    assert late[:8, :, 2].mean() > late[-8:, :, 2].mean() + 50  # The sky is at the top.
    red, _, blue = frame[230:280, 280:360].mean(axis=(0, 1))
    assert blue > red + 10  # The car is blue.

    np.testing.assert_array_equal(pictures(2)[1], late)
    other_track = pictures(0)
    assert np.abs(other_track[2].astype(int) - frame).mean() > 5
    np.testing.assert_array_equal(pictures(2)[1], late)


def test_the_camera_alone_is_a_plain_image_in_a_vector_too(install, xvfb, closing):
    envs = closing(gym.make_vec("paceline/Torcs-v0", 2, camera=True, sensors=[]))
    envs.reset(seed=0)
    images = envs.step(np.zeros((2, 2)))[0]
    assert images.shape == (2, 64, 64, 3) and images in envs.observation_space
    assert (images[0] != images[1]).any()


def test_no_xvfb_says_how_to_install_it(make, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UsageError, match="apt install xvfb"):
        make(render_mode="rgb_array")


def test_the_racing_line_is_coloured_by_speed(make, tmp_path):
    image = pytest.importorskip("matplotlib.image")
    infos = [step[4] for step in play(make(start="standing", laps=1))]
    path = tmp_path / "new/line.png"
    plot_racing_line(
        "g-track-1", [info["position"] for info in infos], [info["speed"] for info in infos], path
    )
    pixels = image.imread(path)
    red, green, blue, _ = pixels[:, : pixels.shape[1] * 3 // 4].T  # Leave out the colour bar.
    assert (red > green + 0.4).sum() > 1000 and (green > red + 0.4).sum() > 1000
    assert (blue > red + 0.4).any()

    with pytest.raises(UsageError, match="a speed for each"):
        plot_racing_line("g-track-1", [(0, 0), (1, 1)], [1], path)
