# @package _global_
# A quadruped follows a joystick. Its critic also sees `privileged_state`. This needs the `envpool` extra.
defaults:
  - override /algo: ppo

env:
  id: EnvPool/Go1JoystickFlatTerrain-v1
  kwargs:
    tracking_lin_vel_scale: 6.0  # Following the command outweighs the costs of moving.
    tracking_ang_vel_scale: 3.0
    tracking_sigma: 0.5
    orientation_scale: -10.0  # A fall begins as a slow tilt.
    sim_dt: 0.00666  # Three steps of physics for each action, in place of five, save a third of the time.
  eval_kwargs:  # These are the task's own values.
    tracking_lin_vel_scale: 1.0
    tracking_ang_vel_scale: 0.5
    tracking_sigma: 0.25
    orientation_scale: -5.0
    sim_dt: 0.004
  totals: [reward_tracking_lin_vel, reward_tracking_ang_vel]
algo:
  hidden: [128, 128]
  activation: elu
  precise_observations: false
  # The second cycle of the rate makes falls rarer.
  lr: [[0, 5e-4], [3e6, 2e-4], [11e6, 1e-5], [11.2e6, 1.3e-4], [19.25e6, 2e-6]]
  critic_lr_scale: 2
  # A robot that fears falling from the start only stands still, and one that never does keeps falling.
  gamma: [[8e5, 0.97], [1.4e6, 0.99], [2.4e6, 0.995]]
  gae_lambda: 0.9
  initial_std: 0.3  # Much more noise throws the robot on its back within a second.
  entropy_weight: 0.005
  batch_size: 4096
  minibatches: 8
  epochs: 5
actors:
  count: 1
  envs: 64
learner:
  compile: false
eval:
  every: 19.25e6  # Ten episodes cannot tell which weights fall least, so the last are the only candidate.
run:
  steps: 19.25e6
