// Leaks a vector whose code is all inlined, and then waits for the end of its input.
#include <cstdio>
#include <vector>

std::vector<char> *volatile kept;

__attribute__((noinline)) void checkout(int bytes)
{
	auto *cart = new std::vector<char>;

	cart->resize(bytes); // the leak
	kept = cart;
}

int main(int argc, char **)
{
	checkout(argc << 20);
	puts("ready");
	fflush(stdout);
	return getchar() != EOF;
}
