/* What a shell may offer for the last word of a command line. With no answer, it offers files. */
#include <stdio.h>
#include <string.h>

#include "cmd/args.h"
#include "runtime/base/alloc.h"
#include "runtime/base/text.h"
#include "runtime/config/setting.h"

/* `typed` is "", or a group's name and a space. */
static void offer_commands(const char *typed, const char *partial)
{
    AUTO(json_release) json_t *offered = json_array();
    const struct command *command;

    for (size_t i = 0; (command = command_at(i)); i++) {
        if (!command->summary || !text_starts_with(command->name, typed))
            continue;

        const char *rest = command->name + strlen(typed);
        AUTO(memory_release) char *word = xstrndup(rest, strcspn(rest, " "));
        if (text_starts_with(word, partial) && !json_has_text(offered, word)) {
            json_array_append_new(offered, json_string(word));
            puts(word);
        }
    }
}

static void offer_flags(const struct command *command, const char *partial)
{
    struct option option;

    for (size_t i = 0; command_option_at(command, i, &option); i++) {
        AUTO(memory_release) char *flag = xasprintf("--%s", option.name);

        if (option.help && text_starts_with(flag, partial))
            puts(flag);
    }
}

static void offer_choices(const char *flag, const char *partial)
{
    for (const struct setting *setting = settings; setting < settings + SETTING_COUNT; setting++)
        for (size_t i = 0;
             text_equal(setting->flag, flag) && setting->choices && setting->choices[i]; i++)
            if (text_starts_with(setting->choices[i], partial))
                puts(setting->choices[i]);
}

static const struct command *find_typed(const char *typed)
{
    const struct command *command;

    for (size_t i = 0; (command = command_at(i)); i++) {
        AUTO(memory_release) char *name = xasprintf("%s ", command->name);

        if (text_starts_with(typed, name))
            break;
    }
    return command;
}

static int run(struct args *args, UNUSED struct error *err)
{
    size_t last = json_array_size(args->operands) - 1;
    const char *partial = args_operand(args, last);
    const char *previous = last ? args_operand(args, last - 1) : "";
    AUTO(buf_release) struct buf typed = { 0 };

    for (size_t i = text_equal(args_operand(args, 0), "--root") ? 2 : 0; i < last; i++)
        buf_printf(&typed, "%s ", args_operand(args, i));

    const struct command *command = find_typed(buf_text(&typed));
    if (!command && !text_equal(previous, "--root"))
        offer_commands(buf_text(&typed), partial);
    else if (command && *partial == '-')
        offer_flags(command, partial);
    else if (command && command->takes_settings && text_starts_with(previous, "--"))
        offer_choices(previous + 2, partial);
    return 0;
}

const struct command complete_command = {
    .name = "complete",
    .operands = "-- WORD...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .run = run,
};
