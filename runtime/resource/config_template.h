/*
 * The text of a config file, with Kuscia's two forms to fill in:
 *
 *   {{.NAME}}         the value, escaped as the inside of a string literal
 *   {{{.NAME.path}}}  a part of the value, if that is JSON, as it is. A path is made of `.key`,
 *                     `[2]`, `[-1]`, `[key=value]` and `[.OTHER.key]`
 *
 * Any other "{{" is an error. What a value brings in is never scanned again.
 */
#pragma once

#include "runtime/base/json.h"

#define CONFIG_RENDERED_MAX_BYTES (4 * 1024 * 1024)
/* The elements that all the `[key=value]` of one template may look at. */
#define CONFIG_SEARCHED_MAX 1000000

/* A message gives the line and the column. */
int config_template_check(const char *text, struct error *err);
/* A new object whose keys are the names that it uses. */
json_t *config_template_names(const char *text);
/* True for the node's secrets, which Kuscia would give it. */
bool config_template_withholds(const char *name);
/*
 * Appends to `out`. `values` maps names to texts. A name that it lacks gives nothing, and so does
 * one that is withheld.
 */
int config_template_render(const char *text, const json_t *values, struct buf *out,
                           struct error *err);
