# AWS: an on-demand GPU head for the learner, and spot CPU workers that start as rollout actors ask for them.
# Replace each CHANGE-ME, then:
#
#   ray get-auth-token --generate
#   ray up cluster/autoscaler.yaml
#   ray dashboard cluster/autoscaler.yaml &
#   ray job submit --address http://127.0.0.1:8265 --runtime-env cluster/runtime-env.yaml -- \
#     python -m paceline train algo=rainbow env=pong actors.count=64 learner.device=cuda \
#     run.steps=5e7 run.dir=s3://CHANGE-ME/pong run.resume=true
cluster_name: paceline
auth_mode: token # `ray up` copies your token to the nodes
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

# Built from cluster/Dockerfile. For a private registry, log in under initialization_commands.
docker:
  image: CHANGE-ME/paceline:latest
  container_name: paceline
  run_options: [--ulimit nofile=65536:65536]
  head_run_options: [--gpus all]

head_node_type: learner
available_node_types:
  learner:
    # Of 8 CPUs: the driver, learner, evaluator and shards reserve none, and need the rest.
    resources: {CPU: 2, GPU: 1}
    node_config:
      InstanceType: g5.2xlarge
      ImageId: ami-CHANGE-ME # Ubuntu with Docker, a current NVIDIA driver and the container toolkit
      BlockDeviceMappings: &disk
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 150, VolumeType: gp3}
  rollout:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: m6i.4xlarge
      ImageId: ami-CHANGE-ME # Ubuntu with Docker
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings: *disk

# Empty, or Ray's defaults would install packages over the image's.
setup_commands: []
head_setup_commands: []

head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --autoscaling-config=~/ray_bootstrap_config.yaml --disable-usage-stats
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
