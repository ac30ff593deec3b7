/* sotto(1), from the tables of commands and settings. The build installs what this prints. */
#include <stdio.h>

#include "cmd/args.h"
#include "runtime/base/text.h"
#include "runtime/config/setting.h"

static const char beginning[] =
    ".TH SOTTO 1 \"\" \"sotto " SOTTO_VERSION "\" \"User Commands\"\n"
    ".nh\n.ad l\n"
    ".SH NAME\n"
    "sotto \\- compute on other organisations' data without anyone handing theirs over\n"
    ".SH SYNOPSIS\n"
    "\\fBsotto\\fR \\fICOMMAND\\fR [\\fIFLAGS\\fR]\n"
    ".SH DESCRIPTION\n"
    "Each party runs a node, with \\fBsotto start\\fR or as \\fBsotto.service\\fR.\n"
    "The other commands call that node.\n"
    "\\fBsotto demo\\fR shows a whole job, and needs no node.\n"
    ".PP\n"
    "Results go to stdout, and progress and errors to stderr.\n"
    "Every command takes these flags:\n";

static const char ending[] =
    ".SH ENVIRONMENT\n"
    "A setting that has a flag also has a variable, as \\fB\\-\\-log\\-level\\fR has\n"
    "\\fBSOTTO_LOG_LEVEL\\fR.\n"
    "\\fBSOTTO_ROOT\\fR and \\fBSOTTO_CONFIG\\fR stand for \\fB\\-\\-root\\fR and "
    "\\fB\\-\\-config\\fR.\n"
    ".SH FILES\n"
    ".TP\n.I /etc/sotto/sotto.yaml\nThe settings of \\fBsotto.service\\fR.\n"
    ".TP\n.I /var/lib/sotto\nIts root: keys, store, tables and logs.\n"
    "Root and the members of the group \\fBsotto\\fR may call the node there.\n"
    ".SH EXIT STATUS\n"
    "0 when done, 1 on failure, and 2 for wrong usage or config.\n"
    ".SH SEE ALSO\n"
    "The manual, in \\fIshare/doc/sotto\\fR under \\fI/usr\\fR or \\fI/usr/local\\fR.\n";

/* Prints roff's own `before` and `after` around text that is shown as it is. */
static void put(const char *before, const char *text, const char *after)
{
    printf("%s\\&", before);
    for (; *text; text++) {
        const char *escape = *text == '-'    ? "\\-"
                             : *text == '\\' ? "\\e"
                             : *text == '~'  ? "\\(ti"
                             : *text == '`'  ? "\\(ga"
                                             : NULL;

        if (escape)
            fputs(escape, stdout);
        else
            putchar(*text);
    }
    fputs(after, stdout);
}

static void put_flag(const char *name, const char *value_name)
{
    put("\\fB\\-\\-", name, "\\fR");
    if (value_name)
        put(" \\fI", value_name, "\\fR");
}

static void put_option(const struct option *option)
{
    puts(".TP");
    if (option->letter)
        printf("\\fB\\-%c\\fR, ", option->letter);
    put_flag(option->name, option->value_name);
    put("\n", option->help, "\n");
}

static void put_command(const struct command *command)
{
    put(".SS sotto ", command->name, "");
    if (command->max_operands)
        put(" ", command->operands, "");
    for (const struct option *option = command->options; option && option->name; option++) {
        if (option->use == REQUIRED) {
            put(" \\-\\-", option->name, "");
            put(" ", option->value_name, "");
        }
    }
    put("\n", command->summary, ".\n");
    if (command->takes_settings)
        puts("It takes the flags under \\fBSETTINGS\\fR.");
    for (const struct option *option = command->options; option && option->name; option++)
        if (option->help)
            put_option(option);
}

static void put_setting(const struct setting *setting)
{
    put(".TP\n\\fB", setting->key, "\\fR");
    if (setting->flag) {
        fputs(", ", stdout);
        put_flag(setting->flag, setting->value_name);
    }
    put("\n", setting->help, "\n");
}

static int run(UNUSED struct args *args, UNUSED struct error *err)
{
    const struct command *command;
    struct option common;

    fputs(beginning, stdout);
    for (size_t i = 0; command_option_at(&man_page_command, i, &common); i++)
        put_option(&common);
    puts(".SH COMMANDS");
    for (size_t i = 0; (command = command_at(i)); i++)
        if (command->summary)
            put_command(command);
    puts(".SH SETTINGS\n"
         "Each is a key of the config file, which is YAML; a dot parts a section from its key.\n"
         "Flags beat variables, which beat the file.");
    for (size_t i = 0; i < SETTING_COUNT; i++)
        put_setting(&settings[i]);
    fputs(ending, stdout);
    return 0;
}

const struct command man_page_command = { .name = "man-page", .run = run };
