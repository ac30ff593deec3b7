# Four tasks of the app in ../apps/hello.yaml: one at both parties, one at each, one at both again.
#
#   alice$ sotto job submit hello.yaml --wait
#   bob$   sotto job approve JOB     # if the job awaits approval
#   alice$ sotto job logs JOB
#
# With job_id and initiator left out, the id is random and the initiator is the node's own domain.
max_parallelism: 2
tasks:
  - alias: greet
    app_image: hello
    parties: &both
      - domain_id: alice
      - domain_id: bob
  - alias: alice-alone
    app_image: hello
    dependencies: [greet]
    parties:
      - domain_id: alice
  - alias: bob-alone
    app_image: hello
    dependencies: [greet]
    parties:
      - domain_id: bob
  - alias: part
    app_image: hello
    dependencies: [alice-alone, bob-alone]
    parties: *both
