# The total of three parties' tables `losses`, by the app in ../apps/secure-sum.yaml.
tasks:
  - alias: sum
    app_image: secure-sum
    task_input_config: {output: total}
    parties:
      - {domain_id: alice, inputs: [{table: losses}], outputs: [{table: total}]}
      - {domain_id: bob, inputs: [{table: losses}], outputs: [{table: total}]}
      - {domain_id: carol, inputs: [{table: losses}], outputs: [{table: total}]}
