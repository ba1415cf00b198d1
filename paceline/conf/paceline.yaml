# Keys and defaults come from the dataclasses, which also supply the `algo` group.
defaults:
  - paceline_settings
  - algo: auto
  - env: null
  - runtime: ray
  - _self_
  - paceline_mode: null
  - experiment: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# Hydra writes no files, because Paceline keeps each run in its own folder, run.dir.
hydra:
  output_subdir: null
  run:
    dir: .
  job:
    chdir: false
  help:
    template: |
      usage: paceline train [KEY=VALUE ...] [-m] [--config-dir DIR] [--config-name NAME]

      Trains an agent. With -m, it sweeps over the values that are separated by commas.

        paceline train experiment=sac_pendulum
        paceline train env.id=Acrobot-v1 algo=ppo actors.count=8 run.dir=runs/acrobot
        paceline train -m algo.lr=1e-3,3e-4 seed=0,1,2

      Presets, chosen as GROUP=NAME. An experiment sets the algorithm, the environment and the rest.
      The default, algo=auto, chooses by the actions. Add algo=NAME to see another's settings than Rainbow's.

      $APP_CONFIG_GROUPS
