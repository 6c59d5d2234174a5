#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/c_locale.h"
#include "base/utf8.h"

enum {
    MESSAGE_SIZE = sizeof(((tiercel_error *)0)->message)
};

/* Names from files end up in messages, and must not break the line or drive a terminal. */
static void format_line(char *line, const char *format, va_list arguments) {
    const locale_t locale = tc_enter_c_locale();
    if (vsnprintf(line, MESSAGE_SIZE, format, arguments) < 0)
        line[0] = '\0';
    tc_leave_c_locale(locale);
    tc_replace_controls(line, '?', true);
}

void tc_set_error(tiercel_error *error, tiercel_status status, const char *format, ...) {
    if (!error)
        return;
    char line[MESSAGE_SIZE]; /* an argument may be the old message */
    va_list arguments;
    va_start(arguments, format);
    format_line(line, format, arguments);
    va_end(arguments);
    error->status = status;
    memcpy(error->message, line, strlen(line) + 1);
}

void tc_error_context(tiercel_error *error, const char *format, ...) {
    if (!error)
        return;
    char context[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    format_line(context, format, arguments);
    va_end(arguments);
    tc_set_error(error, error->status, "%s: %s", context, error->message);
}

void tc_notify(const tc_notifier *notifier, const char *format, ...) {
    if (!notifier || !notifier->function)
        return;
    char line[MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    format_line(line, format, arguments);
    va_end(arguments);
    notifier->function(notifier->user, line);
}
