/* The containers of an app, for app_image_parse. */
#pragma once

#include "runtime/base/json.h"

/* Checks what can be told from the container alone. */
int app_container_parse(const json_t *item, json_t **out, struct error *err);
/* Checks the rest, once the whole app is normalised. */
int app_containers_check(const json_t *body, const json_t *template, struct error *err);
