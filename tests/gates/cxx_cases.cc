// As cases.c, for the C++ runtime.
#include <fstream>
#include <future>
#include <iomanip>
#include <iostream>
#include <locale>
#include <map>
#include <memory>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace shop
{
void *volatile kept;

struct Node {
	std::shared_ptr<Node> next;
};

void use_iostreams()
{
	std::string word;

	std::ios::sync_with_stdio(false);
	std::ifstream("/proc/self/stat") >> word;
	std::cin >> word;
	std::cout << word << 1.5 << std::endl;
}

void use_locales()
{
	std::locale::global(std::locale("C.UTF-8"));
	std::cout.imbue(std::locale());
	std::wostringstream wide;
	std::istringstream input("12");
	int number = 0;

	input >> number;
	wide << number << std::put_money(1.0L);
	std::cout << number << ' ' << 1.5 << std::put_money(1.0L) << std::endl;
}

void use_threads()
{
	auto work = [] {
		thread_local std::string text(100, 'x');

		throw std::runtime_error(text);
	};

	try {
		std::async(std::launch::async, work).get();
	} catch (const std::runtime_error &error) {
		static const std::vector<std::string> errors(3, error.what());
	}
}

void leak_array()
{
	kept = new char[40]; // line: new
	kept = nullptr;
}

void leak_vector()
{
	kept = new std::vector<int>(4); // line: vector
	kept = nullptr;
}

void leak_cycle()
{
	auto node = std::make_shared<Node>(); // line: cycle

	node->next = node;
}

void leak_stream()
{
	kept = &(*new std::ostringstream << std::setw(600) << 1.5); // line: stream
	kept = nullptr;
}
} // namespace shop

int main(int argc, char **argv)
{
	const std::map<std::string, void (*)()> cases = {
		{ "iostreams", shop::use_iostreams }, { "locales", shop::use_locales },
		{ "threads", shop::use_threads },     { "new", shop::leak_array },
		{ "vector", shop::leak_vector },      { "cycle", shop::leak_cycle },
		{ "stream", shop::leak_stream },
	};

	for (int word = 1; word < argc; word++)
		cases.at(argv[word])();
}
