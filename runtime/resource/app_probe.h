/* The startup, readiness and liveness probes of a container, for app_container_parse. */
#pragma once

#include "runtime/base/json.h"

/* `from` and `to` are the container. */
int app_probes_parse(const json_t *from, json_t *to, struct error *err);
/* Refuses a probe that names a port which `ports`, from app_template_ports, lacks. */
int app_probes_check_ports(const json_t *container, const json_t *ports, struct error *err);
