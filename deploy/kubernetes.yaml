# One sidecar for a namespace. Apps send to http://llm-quality:4318.
#
# It is a StatefulSet of its own, not a container in the app's pod: its baselines have to outlive the app's releases.
# One that started empty with each release would take a bad release as its baseline.
apiVersion: v1
kind: Service
metadata:
  name: llm-quality
  labels: {app.kubernetes.io/name: llm-quality}
spec:
  selector: {app.kubernetes.io/name: llm-quality}
  ports:
    - {name: http, port: 4318, targetPort: http}
    - {name: grpc, port: 4317, targetPort: grpc, appProtocol: grpc}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: llm-quality
spec:
  serviceName: llm-quality
  replicas: 1  # more need a shared database_url, and each trace sent to one replica
  selector:
    matchLabels: {app.kubernetes.io/name: llm-quality}
  template:
    metadata:
      labels: {app.kubernetes.io/name: llm-quality}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "4318"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sidecar
          image: llm-quality-sidecar:0.2.0  # the name under which you pushed the image
          env:
            # Where people reach the pages. This one suits `kubectl port-forward service/llm-quality 4318`.
            - {name: SIDECAR_SERVER__PUBLIC_URL, value: "http://localhost:4318"}
          envFrom:
            # Tokens and the judge's settings, as SIDECAR_* keys. Without it, the sidecar makes its own tokens.
            - secretRef: {name: llm-quality, optional: true}
          ports:
            - {name: http, containerPort: 4318}
            - {name: grpc, containerPort: 4317}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
