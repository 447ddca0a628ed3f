#include "preload/backend/table.h"

struct backend backend;
