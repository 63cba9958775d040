# A cluster that grows from no workers, for KubeRay 1.6 or later. Name your image, and then:
#   kubectl apply --filename kuberay.yaml
#   kubectl port-forward service/causal-sweeps-head-svc 8265:8265
#   export RAY_AUTH_TOKEN="$(kubectl get secret causal-sweeps --output 'jsonpath={.data.auth_token}' | base64 --decode)"
#   causal-sweeps submit SPEC --address http://127.0.0.1:8265
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: causal-sweeps-jobs
spec:
  # Workspaces outlive the head here. Use block storage: SQLite is unsafe on NFS.
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 100Gi}
---
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: causal-sweeps
spec:
  rayVersion: "2.61.0"
  authOptions: {mode: token}
  enableInTreeAutoscaling: true
  autoscalerOptions: {idleTimeoutSeconds: 120}
  headGroupSpec:
    # The head runs the driver, the agents and the LLM pools, and no trials.
    rayStartParams: {num-cpus: "0"}
    template:
      spec:
        securityContext: {fsGroup: 1000}
        containers:
          - name: head
            image: &image REGISTRY/causal-sweeps:0.1.0
            # LLM keys and MLFLOW_TRACKING_URI: kubectl create secret generic causal-sweeps-keys --from-env-file=keys.env
            envFrom:
              - secretRef: {name: causal-sweeps-keys, optional: true}
            resources:
              limits: {cpu: "4", memory: 16Gi}
            volumeMounts:
              - {name: jobs, mountPath: /data}
        volumes:
          - name: jobs
            persistentVolumeClaim: {claimName: causal-sweeps-jobs}
  workerGroupSpecs:
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 20
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: worker
              image: *image
              resources:
                limits: {cpu: "16", memory: 32Gi}
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 2
      # With CPUs on offer, the autoscaler would start these for ordinary trials once the other group is full.
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: worker
              image: *image
              resources:
                limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
