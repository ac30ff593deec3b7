/* One try of a probe: a command, an HTTP request, a TCP connection or a gRPC health check. */
#pragma once

#include "modules/agent/prober.h"

/* From the loop. `err` is NULL if it passed. The probe has been freed by then. */
typedef void probe_done_fn(void *arg, const struct error *err);

struct probe;

/* `definition` is in the form of app_probes_parse. It and `spec` are borrowed until the end. */
struct probe *probe_start(const struct prober_spec *spec, const json_t *definition,
                          probe_done_fn *done, void *arg);
/* Accepts NULL. */
void probe_cancel(struct probe *probe);
