apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

# secret.yaml is not among these, so that applying them never overwrites the real one.
resources:
  - disruption-budget.yaml
  - service.yaml
  - statefulset.yaml

images:
  # Give the name and tag under which you pushed the image.
  - name: wasmill
    newName: wasmill
    newTag: local

configMapGenerator:
  - name: wasmill
    # List small .wasm files here too. A ConfigMap holds 1 MiB in all; `wasmill deploy` takes 128 MiB.
    files:
      - wasmill.toml
    options:
      # With a hash in the name, a change would restart the pods. Without, the running nodes reload it.
      disableNameSuffixHash: true
