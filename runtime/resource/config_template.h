/* The text of a config file, with `{{.NAME}}` and `{{{.NAME.path}}}` to fill in. */
#pragma once

#include "runtime/base/json.h"

#define CONFIG_RENDERED_MAX_BYTES (4 * 1024 * 1024)

/* A message gives the line and the column. */
int config_template_check(const char *text, struct error *err);
/* `values` maps names to texts. A name that it lacks gives nothing. */
int config_template_render(const char *text, const json_t *values, struct buf *out,
                           struct error *err);
