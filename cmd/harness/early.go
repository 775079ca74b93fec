package main

import _ "harness/cmd/harness/internal/early" // a launcher or a supervisor never gets as far as main
