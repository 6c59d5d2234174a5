#include <tiercel/status.h>

#include "base/utf8.h"

void tiercel_make_printable(char *text) {
    if (text)
        tc_replace_controls(text, '?', true);
}
