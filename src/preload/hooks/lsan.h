/* The call by which a program tells LeakSanitizer, and so --max-leak, to accept a block. */
#pragma once

/* Call it before the scan at exit, since a leak may lie where an accepted block once was. */
void lsan_forget_freed(void);
