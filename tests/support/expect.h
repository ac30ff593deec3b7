#pragma once

#include "runtime/base/json.h"

/* Compares a value with JSON text in which ' stands for ", and shows both if they differ. */
#define assert_json(value, text) expect_json(value, text, __FILE__, __LINE__)
void expect_json(const json_t *value, const char *text, const char *file, int line);
