/*
 * A clock that the program sets, and that the preloaded library reads too. It is in use if
 * SIMULATED_SECONDS is in the environment, and then starts so many seconds in the past.
 */
#pragma once

/* Sleeps, or sets the simulated clock, until that many seconds after the start. Returns the time.
 */
double clock_advance_to(double seconds);
