# For Ray's cluster launcher, on AWS. Name your image, and then:
#   ray get-auth-token --generate    # once; the launcher hands it to every node
#   ray up launcher.yaml
#   ray dashboard launcher.yaml      # an SSH tunnel to port 8265
#   causal-sweeps submit SPEC --address http://127.0.0.1:8265
# `ray down` deletes the head's disk, and its workspaces with it: `job fetch` them first.
cluster_name: causal-sweeps
max_workers: 20
idle_timeout_minutes: 3
# By default Ray only stops the nodes that it is done with, and their disks are still billed.
provider: {type: aws, region: eu-west-1, cache_stopped_nodes: false}
auth: {ssh_user: ubuntu}
docker:
  image: REGISTRY/causal-sweeps:0.1.0
  container_name: causal-sweeps
  run_options: ["--ulimit nofile=65536:65536"]
  # Workspaces outlive the container in this volume.
  head_run_options: ["--volume causal-sweeps-jobs:/data"]
head_node_type: head
available_node_types:
  head:
    # The head runs the driver, the agents and the LLM pools, and no trials.
    resources: {CPU: 0}
    node_config:
      InstanceType: m7a.xlarge
      BlockDeviceMappings: &disk
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, DeleteOnTermination: true}}
  cpu:
    max_workers: 20
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      BlockDeviceMappings: *disk
      # A lost node costs only the trials that were running on it.
      InstanceMarketOptions: {MarketType: spot}
# The image has it all. The default would install another Ray.
setup_commands: []
head_setup_commands: []
