/* The two messages of gRPC's standard health check, each with its five bytes of framing. */
#pragma once

#include "runtime/http/head.h"

#define GRPC_HEALTH_PATH "/grpc.health.v1.Health/Check"
#define GRPC_HEALTH_ANSWER_MAX_BYTES 4096

/* An empty `service` asks about the whole server. */
void grpc_health_ask(struct buf *out, const char *service);
/* Fails unless the call succeeded and its answer says SERVING. */
int grpc_health_judge(const struct buf *answer, const struct http_fields *trailers,
                      struct error *err);
