#include "runtime/base/histogram.h"

const double histogram_bounds_s[HISTOGRAM_BOUNDS] = {
    0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1,   0.25,  1,
    2.5,    10,    60,     300,   1800, 7200,  28800, 86400, 604800,
};

void histogram_add(struct histogram *histogram, double seconds)
{
    histogram->count++;
    histogram->sum_s += seconds > 0 ? seconds : 0;
    for (int i = 0; i < HISTOGRAM_BOUNDS; i++)
        histogram->at_most[i] += seconds <= histogram_bounds_s[i];
}
