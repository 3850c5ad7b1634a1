# One batch job on Kubernetes. The cluster exists only while it runs, and its workers scale from zero.
# Set the image and the two S3 URIs. docs/cluster.md has the steps.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: causalchapter
spec:
  entrypoint: causalchapter chapter s3://my-bucket/lectures s3://my-bucket/chapters
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  # If the head is lost, a new cluster resumes from the last commit.
  backoffLimit: 2
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams:
        num-cpus: "0"  # The head runs only the driver.
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: head
              image: &image my-registry/causalchapter
              envFrom: &credentials
                # Omit the secret if the nodes have a role with access to the bucket.
                - secretRef: {name: causalchapter-s3, optional: true}
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  # Each reader holds one lecture's files on disk.
                  limits: {cpu: "8", memory: 16Gi, ephemeral-storage: 64Gi}
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                envFrom: *credentials
                resources:
                  limits: {cpu: "7", memory: 48Gi, nvidia.com/gpu: "1", ephemeral-storage: 96Gi}
