# Spot workers on AWS that scale from zero: ray up cluster/aws.yaml. docs/cluster.md has the steps.
# Set the image and its registry's login, the region, the role, and the AMI. The AMI needs Docker, AWS's command line,
# and NVIDIA's driver and container toolkit.
cluster_name: causalchapter
max_workers: 12
idle_timeout_minutes: 3

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

docker:
  image: 000000000000.dkr.ecr.us-east-1.amazonaws.com/causalchapter
  container_name: causalchapter
  run_options: ["--ulimit nofile=65536:65536"]

# This runs on each machine before the image is pulled. Replace it for another registry, or remove it for a public one.
initialization_commands:
  - >-
    aws ecr get-login-password --region us-east-1
    | docker login --username AWS --password-stdin 000000000000.dkr.ecr.us-east-1.amazonaws.com

# Every node gets the token. Ray's security group opens only SSH, and the dashboard listens on loopback.
file_mounts:
  ~/.ray/auth_token: ~/.ray/auth_token

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}  # The head runs only the driver.
    node_config:
      InstanceType: m6i.xlarge
      <<: &machine
        ImageId: ami-00000000000000000
        # The role needs access to the bucket and the image. The head's role must also launch instances and pass this role.
        IamInstanceProfile: {Name: causalchapter}
        BlockDeviceMappings:
          - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 250}}
  cpu:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      <<: *machine
      InstanceType: m6i.4xlarge
      InstanceMarketOptions: {MarketType: spot}
  gpu:
    min_workers: 0
    max_workers: 4
    resources: {CPU: 8, GPU: 1}
    docker:
      # Ray passes only --runtime=nvidia, which exposes no GPU without this variable.
      worker_run_options: ["--env NVIDIA_VISIBLE_DEVICES=all"]
    # A machine whose GPU is unusable fails here, instead of joining and running the models on its CPU.
    worker_setup_commands:
      - python -c "import torch; torch.cuda.init()"
    node_config:
      <<: *machine
      InstanceType: g6e.2xlarge
      InstanceMarketOptions: {MarketType: spot}

setup_commands: []
head_setup_commands: []
head_start_ray_commands:
  - ray stop
  - ray start --head --port=6379 --dashboard-host=127.0.0.1 --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379
