# Tests four nodes together, with Kubeflow's MPI Operator. The launcher's log is the JSON report.
# Build the image with `docker build --target mpijob`, which adds the SSH that the operator needs.
apiVersion: kubeflow.org/v2beta1
kind: MPIJob
metadata:
  name: rankproof
spec:
  slotsPerWorker: 8
  sshAuthMountPath: /home/rankproof/.ssh
  launcherCreationPolicy: WaitForWorkersReady
  runPolicy:
    cleanPodPolicy: Running
    backoffLimit: 0
    activeDeadlineSeconds: 1800
  mpiReplicaSpecs:
    Launcher:
      replicas: 1
      restartPolicy: Never
      template:
        spec:
          containers:
            - name: launcher
              image: THE_IMAGE
              command:
                - sh
                - -c
                - mpirun -n 32 --bind-to none rankproof run --expect-gpus 8 --json - 2>/dev/termination-log
    Worker:
      replicas: 4
      template:
        spec:
          containers:
            - name: worker
              image: THE_IMAGE
              command: [rankproof-sshd]
              env:
                - name: RANKPROOF_HOST
                  valueFrom:
                    fieldRef:
                      fieldPath: spec.nodeName
              readinessProbe:
                tcpSocket:
                  port: 2222
              resources:
                limits:
                  nvidia.com/gpu: 8
              volumeMounts:
                - { name: shm, mountPath: /dev/shm }
          volumes:
            - { name: shm, emptyDir: { medium: Memory } }
