# Kubernetes with KubeRay 1.6 or newer: a cluster that lasts for one run. Replace each CHANGE-ME, then:
#
#   kubectl create secret generic paceline --from-env-file=FILE   # S3 credentials, WANDB_API_KEY
#   kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: paceline
spec:
  entrypoint: >-
    python -m paceline train algo=rainbow env=pong actors.count=32 replay.shards=4 learner.device=cuda
    learner.count=2 actors.inference=central run.steps=5e7 run.dir=s3://CHANGE-ME/pong run.resume=true
  runtimeEnvYAML: |
    env_vars:
      RAY_JOB_STOP_WAIT_TIME_S: "300"
  # If the head is lost, a new cluster goes on from the newest checkpoint.
  backoffLimit: 5
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: "2.61.0" # the image's
    authOptions:
      mode: token # the operator makes a token and gives it to every pod
    headGroupSpec:
      rayStartParams:
        # Of 8: the driver, learners, policy server, evaluator and shards reserve none, and need the rest.
        num-cpus: "2"
      template:
        spec:
          containers:
            - name: head
              image: CHANGE-ME/paceline:latest # built from cluster/Dockerfile
              # Only the driver, which runs here, talks to S3 and wandb.
              envFrom:
                - secretRef: {name: paceline}
              resources:
                requests: &head {cpu: "8", memory: 24Gi, nvidia.com/gpu: "2"}
                limits: *head
    workerGroupSpecs:
      # These may go on spot nodes: add your cluster's nodeSelector and tolerations.
      - groupName: rollout
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            containers:
              - name: worker
                image: CHANGE-ME/paceline:latest
                resources:
                  requests: &worker {cpu: "8", memory: 16Gi}
                  limits: *worker
