/* A serving as the API shows it. `round` is only read. */
#pragma once

#include "runtime/serving/serving.h"

/* Kuscia's ServingStatusDetail and ServingData. */
json_t *serving_status_detail(const struct round *round, const json_t *serving);
json_t *serving_data(const struct round *round, const json_t *serving);

/* Our own: a row of a list, and all that this node knows. */
json_t *serving_summarise(const struct round *round, const json_t *serving);
json_t *serving_describe(const struct round *round, const json_t *serving);
