# Keys and defaults come from the dataclasses, which also supply the `algo` group.
defaults:
  - paceline_settings
  - algo: rainbow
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
      paceline train [KEY=VALUE ...] [-m] [--config-dir DIR] [--config-name NAME]

      Presets, chosen as GROUP=NAME:

      $APP_CONFIG_GROUPS
      Settings, given as KEY=VALUE. ??? is chosen to suit the algorithm and the environment.

      $CONFIG
