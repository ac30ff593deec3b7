#include "runtime/base/quantity.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "runtime/base/text.h"

#define DIGITS "0123456789"
#define TEXT_MAX_LENGTH 40
#define EXPONENT_MAX 999

struct unit {
    const char *suffix;
    int tens, twos; /* it stands for 10^tens * 2^twos */
};

static const struct unit units[] = {
    { "n", -9 }, { "u", -6 },     { "m", -3 }, { "", 0 },       { "k", 3 },  { "Ki", 0, 10 },
    { "M", 6 },  { "Mi", 0, 20 }, { "G", 9 },  { "Gi", 0, 30 }, { "T", 12 }, { "Ti", 0, 40 },
    { "P", 15 }, { "Pi", 0, 50 }, { "E", 18 }, { "Ei", 0, 60 },
};

struct number {
    char digits[TEXT_MAX_LENGTH + 1]; /* without the point */
    int whole_count;                  /* how many stood before it */
    int length;                       /* of the text before the suffix */
};

static int read_number(const char *text, const char *examples, struct number *out,
                       struct error *err)
{
    const char *whole = text + (*text == '+' || *text == '-');
    size_t whole_count = strspn(whole, DIGITS);
    const char *fraction = whole + whole_count + (whole[whole_count] == '.');
    size_t fraction_count = strspn(fraction, DIGITS);

    if (whole_count + fraction_count == 0 || strlen(text) > TEXT_MAX_LENGTH)
        return error_set(err, ERROR_INVALID, "\"%.80s\" is not a quantity such as %s", text,
                         examples);
    if (*text == '-')
        return error_set(err, ERROR_INVALID, "\"%s\" is negative", text);
    *out = (struct number){ .whole_count = (int)whole_count,
                            .length = (int)(fraction + fraction_count - text) };
    memcpy(out->digits, whole, whole_count);
    memcpy(out->digits + whole_count, fraction, fraction_count);
    return 0;
}

static bool read_unit(const char *suffix, struct unit *out)
{
    struct error ignored;
    int64_t exponent;

    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (text_equal(units[i].suffix, suffix)) {
            *out = units[i];
            return true;
        }
    }
    if (*suffix != 'e' && *suffix != 'E')
        return false;

    const char *digits = suffix + 1 + (suffix[1] == '+' || suffix[1] == '-');
    if (text_parse_int(digits, 0, EXPONENT_MAX, &exponent, &ignored) < 0)
        return false;
    *out = (struct unit){ suffix, (int)(suffix[1] == '-' ? -exponent : exponent) };
    return true;
}

/* number * 10^tens * 2^twos, rounded up, by long multiplication. -1 if that is above `max`. */
static int64_t scale(const struct number *number, int tens, int twos, int64_t max)
{
    int count = (int)strlen(number->digits), point = number->whole_count + tens;
    uint64_t factor = UINT64_C(1) << twos, whole = 0, fraction = 0;

    for (int i = 0; i < point; i++) {
        whole = whole * 10 + (uint64_t)(i < count ? number->digits[i] - '0' : 0);
        if (whole > (uint64_t)max / factor)
            return -1;
    }
    for (int i = count - 1; i >= point; i--)
        fraction = (fraction + factor * (uint64_t)(i >= 0 ? number->digits[i] - '0' : 0) + 9) / 10;

    uint64_t total = whole * factor + fraction;
    return total > (uint64_t)max ? -1 : (int64_t)total;
}

int quantity_parse_milli(const char *text, int64_t *out, struct error *err)
{
    struct number number;
    struct unit unit;

    if (read_number(text, "500m or 2", &number, err) < 0)
        return -1;
    if (!read_unit(text + number.length, &unit))
        return error_set(err, ERROR_INVALID, "\"%s\" is not a quantity such as 500m or 2", text);

    int64_t milli = scale(&number, unit.tens + 3, unit.twos, QUANTITY_MAX_MILLI);
    if (milli < 0 && text_equal(unit.suffix, "M"))
        return error_set(err, ERROR_INVALID, "\"%s\" counts millions of cores; did you mean %.*sm?",
                         text, number.length, text);
    if (milli < 0)
        return error_set(err, ERROR_INVALID, "\"%s\" is above %s cores", text,
                         quantity_format_milli(QUANTITY_MAX_MILLI).text);
    *out = milli;
    return 0;
}

/* Knows the likes of "4GB", "4 GiB" and "4g" by their first letter. */
static int refuse_byte_unit(const char *text, int length, struct error *err)
{
    const char *suffix = text + length + strspn(text + length, " ");

    for (size_t i = 1; i < ARRAY_SIZE(units); i++)
        if (units[i].twos && strncasecmp(units[i].suffix, suffix, 1) == 0)
            return error_set(err, ERROR_INVALID,
                             "\"%s\" has an unknown unit; did you mean %.*s%s or %.*s%s?", text,
                             length, text, units[i - 1].suffix, length, text, units[i].suffix);
    return error_set(err, ERROR_INVALID, "\"%s\" is not a quantity such as 512Mi or 4G", text);
}

int quantity_parse_bytes(const char *text, int64_t *out, struct error *err)
{
    struct number number;
    struct unit unit;

    if (read_number(text, "512Mi or 4G", &number, err) < 0)
        return -1;
    if (!read_unit(text + number.length, &unit))
        return refuse_byte_unit(text, number.length, err);
    if (text_equal(unit.suffix, "m"))
        return error_set(err, ERROR_INVALID,
                         "\"%s\" counts thousandths of a byte; did you mean %.*sMi?", text,
                         number.length, text);

    int64_t bytes = scale(&number, unit.tens, unit.twos, QUANTITY_MAX_BYTES);
    if (bytes < 0)
        return error_set(err, ERROR_INVALID, "\"%s\" is above %s", text,
                         quantity_format_bytes(QUANTITY_MAX_BYTES).text);
    *out = bytes;
    return 0;
}

static struct quantity_text format(int64_t count, const char *suffix)
{
    struct quantity_text out;

    snprintf(out.text, sizeof out.text, "%" PRId64 "%s", count, suffix);
    return out;
}

struct quantity_text quantity_format_milli(int64_t milli)
{
    return milli % 1000 ? format(milli, "m") : format(milli / 1000, "");
}

struct quantity_text quantity_format_bytes(int64_t bytes)
{
    for (size_t i = ARRAY_SIZE(units) - 1; bytes && *units[i].suffix; i--) {
        int64_t size = INT64_C(1) << units[i].twos;

        for (int tens = 0; tens < units[i].tens; tens++)
            size *= 10;
        if (bytes % size == 0)
            return format(bytes / size, units[i].suffix);
    }
    return format(bytes, "");
}
