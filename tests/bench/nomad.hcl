# Loopback only: no update check, no cloud probes, no Consul or Vault, and one driver.
bind_addr                   = "127.0.0.1"
disable_update_check        = true
disable_anonymous_signature = true

advertise {
  http = "127.0.0.1"
  rpc  = "127.0.0.1"
  serf = "127.0.0.1"
}

consul {
  auto_advertise   = false
  server_auto_join = false
  client_auto_join = false
}

server {
  enabled          = true
  bootstrap_expect = 1
}

client {
  enabled           = true
  servers           = ["127.0.0.1:4647"]
  network_interface = "lo"

  options = {
    "fingerprint.denylist" = "env_aws,env_gce,env_azure,env_digitalocean,consul,vault"
    "driver.allowlist"     = "raw_exec"
  }
}

plugin "raw_exec" {
  config {
    enabled = true
  }
}
