# The app for ../engines/secure_sum.py. docs/engine-tutorial.md explains it.
name: secure-sum
image:
  name: host
config_templates:
  config: |
    {
      "domain": "{{.KUSCIA_DOMAIN_ID}}",
      "column": "{{.COLUMN}}",
      "settings": "{{.TASK_INPUT_CONFIG}}",
      "parties": {{{.TASK_CLUSTER_DEFINE.parties}}},
      "port": {{{.ALLOCATED_PORTS.ports[name=shares].port}}},
      "progress_url": "http://reporter.master.svc/report/progress?task_id={{.TASK_ID}}"
    }
deploy_templates:
  - name: party
    containers:
      - name: engine
        command: [secure_sum.py, /config/secure-sum.json]
        env:
          - {name: COLUMN, value: amount} # the owner's choice, and not the initiator's
        config_volume_mounts:
          - {sub_path: config, mount_path: /config/secure-sum.json}
        ports:
          - {name: shares, protocol: HTTP, scope: Cluster}
        resources:
          requests: {cpu: 100m, memory: 32Mi}
          limits: {memory: 256Mi}
