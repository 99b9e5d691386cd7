# A StatefulSet, so that each node keeps its name, its compiled code and its last good handlers.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: wasmill
  labels:
    app.kubernetes.io/name: wasmill
spec:
  serviceName: wasmill
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      app.kubernetes.io/name: wasmill
  template:
    metadata:
      labels:
        app.kubernetes.io/name: wasmill
    spec:
      # Longer than node.shutdown_timeout.
      terminationGracePeriodSeconds: 75
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # By default each mount makes every file writable by the group, and wasmill does not trust such a file.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: wasmill
      containers:
        - name: wasmill
          image: wasmill:local
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            - name: WASMILL_LOG_FORMAT
              value: json
          ports:
            - name: admin
              containerPort: 8640
          # The port opens before handlers are compiled, so no startup probe is needed.
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 5
            timeoutSeconds: 3
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            # No subPath: Kubernetes never updates a file that is mounted with one.
            - name: config
              mountPath: /etc/wasmill
              readOnly: true
            - name: state
              mountPath: /var/lib/wasmill
      volumes:
        - name: config
          projected:
            defaultMode: 0440
            sources:
              - configMap:
                  name: wasmill
              - secret:
                  name: wasmill
                  items:
                    - { key: admin-token, path: secrets/admin-token }
                    - { key: read-token, path: secrets/read-token }
                    - { key: kafka-password, path: secrets/kafka-password }
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            # node.cache_size, and room for the last good handlers. With stores or tables, add node.state_size.
            storage: 2Gi
