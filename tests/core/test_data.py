"""Packing frames."""

import numpy as np

from paceline.core.data import Rows, Transitions, stack_frames, unstack_frames


def test_stacked_images_join_along_channels_oldest_first():
    frames = np.arange(3 * 2 * 5 * 5).reshape(3, 2, 5, 5)
    stacked = stack_frames({"image": frames}, np.array([[2, 0], [1, 1]]))["image"]
    np.testing.assert_array_equal(stacked[0], np.concatenate([frames[2], frames[0]]))
    np.testing.assert_array_equal(unstack_frames(stacked, 2), frames[[2, 0, 1, 1]])


def test_packing_keeps_one_copy_of_each_frame_in_use():
    rows = Rows(np.array([[3], [7]]), *np.zeros((3, 2)), np.array([[7], [8]]), np.zeros(2))
    ids = np.array([8, 7, 5, 3, 7])
    packed = Transitions.pack(rows, ids, {"vector": 10 * ids[:, None]})
    assert packed.frames["vector"].ravel().tolist() == [30, 70, 80]
    assert packed.unpack().next_observation["vector"].ravel().tolist() == [70, 80]
    assert packed.subset([1]).frame_ids.tolist() == [7, 8]
