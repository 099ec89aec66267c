apiVersion: batch/v1
kind: Job
metadata:
  name: report
spec:
  template:
    spec:
      restartPolicy: Never
      nodeSelector:
        workload: batch
      tolerations:
        - {key: workload, value: batch, effect: NoSchedule}
      containers:
        - name: report
          image: report:1
          resources:
            requests: {cpu: 500m, memory: 2Gi}
