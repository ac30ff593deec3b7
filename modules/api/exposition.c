#include "modules/api/exposition.h"

#include <stdio.h>
#include <string.h>

static void begin(struct exposition *out, const char *name, const char *label, const char *type,
                  const char *help)
{
    out->name = name;
    out->label = label;
    buf_printf(&out->text, "# HELP %s %s\n# TYPE %s %s\n", name, help, name, type);
}

static void add(struct exposition *out, const char *suffix, const char *label_value,
                const char *bound, double value)
{
    buf_printf(&out->text, "%s%s", out->name, suffix);
    if (out->label)
        buf_printf(&out->text, "{%s=\"%s\"", out->label, label_value);
    if (bound)
        buf_printf(&out->text, "%cle=\"%s\"", out->label ? ',' : '{', bound);
    buf_printf(&out->text, "%s %.15g\n", out->label || bound ? "}" : "", value);
}

void family_begin(struct exposition *out, const char *name, const char *label, const char *help)
{
    begin(out, name, label, strcmp(strrchr(name, '_'), "_total") == 0 ? "counter" : "gauge", help);
}

void family_add(struct exposition *out, const char *label_value, double value)
{
    add(out, "", label_value, NULL, value);
}

void family_of_one(struct exposition *out, const char *name, const char *help, double value)
{
    family_begin(out, name, NULL, help);
    family_add(out, NULL, value);
}

void histograms_begin(struct exposition *out, const char *name, const char *label, const char *help)
{
    begin(out, name, label, "histogram", help);
}

void histograms_add(struct exposition *out, const char *label_value,
                    const struct histogram *histogram)
{
    for (int i = 0; i < HISTOGRAM_BOUNDS; i++) {
        char bound[32];

        snprintf(bound, sizeof bound, "%g", histogram_bounds_s[i]);
        add(out, "_bucket", label_value, bound, (double)histogram->at_most[i]);
    }
    add(out, "_bucket", label_value, "+Inf", (double)histogram->count);
    add(out, "_sum", label_value, NULL, histogram->sum_s);
    add(out, "_count", label_value, NULL, (double)histogram->count);
}
