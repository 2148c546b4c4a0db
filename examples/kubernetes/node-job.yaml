# Tests one node. The pod's log is the JSON report, and its termination message the summary. For each node:
#
#   sed "s|THE_NODE|gpu01|; s|THE_IMAGE|rankproof:latest|" node-job.yaml | kubectl create -f -
apiVersion: batch/v1
kind: Job
metadata:
  name: rankproof-THE_NODE
spec:
  backoffLimit: 0
  activeDeadlineSeconds: 900
  template:
    metadata:
      labels:
        app: rankproof
    spec:
      # This also reaches a node that is cordoned.
      nodeName: THE_NODE
      restartPolicy: Never
      containers:
        - name: rankproof
          image: THE_IMAGE
          command: [sh, -c, "rankproof run --expect-gpus 8 --json - 2>/dev/termination-log"]
          env:
            # The host name in a pod is the pod's.
            - name: RANKPROOF_HOST
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            limits:
              nvidia.com/gpu: 8
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
          volumeMounts:
            - { name: shm, mountPath: /dev/shm }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: shm, emptyDir: { medium: Memory } }
        - { name: tmp, emptyDir: {} }
