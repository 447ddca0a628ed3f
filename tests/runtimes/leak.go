// Leaks C memory from the first goroutine and from another.
package main

// #include <stdlib.h>
// void *volatile kept;
// __attribute__((noinline)) void keep(size_t bytes) { kept = malloc(bytes); }
// void finish(void) { exit(0); }
import "C"

//go:noinline
func openSession(bytes C.size_t) {
	C.keep(bytes)
}

//go:noinline
func serve(done chan bool) {
	openSession(77002)
	done <- true
}

func main() {
	done := make(chan bool)
	openSession(77001)
	go serve(done)
	<-done
	// Go's own exit is a bare system call, after which no dump is written.
	C.finish()
}
