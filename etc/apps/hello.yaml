# An app that prints one line. Every party adds its own copy: sotto app add hello.yaml
name: hello
image:
  name: host # run the command from the host's own programs
deploy_templates:
  - name: hello
    containers:
      - name: hello
        command: [sh, -c, 'echo "hello from $KUSCIA_DOMAIN_ID, task $SOTTO_TASK"']
