# Starts a pod's own work only if its GPUs pass. The reason of a failure is the init container's termination message.
apiVersion: v1
kind: Pod
metadata:
  name: training
spec:
  restartPolicy: Never
  initContainers:
    - name: rankproof
      image: THE_IMAGE
      args: [run, --expect-gpus, "8", --drain-list, /dev/termination-log]
      env:
        - name: RANKPROOF_HOST
          valueFrom:
            fieldRef:
              fieldPath: spec.nodeName
      # With the same number as below, both get the same GPUs.
      resources:
        limits:
          nvidia.com/gpu: 8
      volumeMounts:
        - { name: shm, mountPath: /dev/shm }
  containers:
    - name: training
      image: YOUR_IMAGE
      resources:
        limits:
          nvidia.com/gpu: 8
  volumes:
    - { name: shm, emptyDir: { medium: Memory } }
