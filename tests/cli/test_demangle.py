"""Symbols of C++ and Rust become names that a person can read."""

import re

from names import made_up, named, save
from support import run

SHORT_NAMES = {
    "_ZN5store5ShelfIlE5stockEi": "store::Shelf<>::stock",
    "_ZNSt6vectorIiSaIiEE17_M_realloc_insertIJRKiEEEvN9__gnu_cxx17__normal_iteratorIPiS1_EEDpOT_":
        "std::vector<>::_M_realloc_insert<>",
    "_ZN12_GLOBAL__N_14loadEPKc.constprop.0.cold": "(anonymous namespace)::load",
    "_ZZNK4Pool3runEiENKUlPvE_clES0_": "Pool::run::{lambda#1}::operator()",
    "_ZN3LoglsIiEERS_T_": "Log::operator<<<>",
    "_ZNK3KeyltERKS_": "Key::operator<",
    "_ZNK3PtrIiEptEv": "Ptr<>::operator->",
    "_ZN3MapIiEixEi": "Map<>::operator[]",
    "_Z4nameB5cxx11v": "name",
    "_Z4callIPFvSt4pairIiiEEEvT_": "call<>",
    "_Znam": "operator new[]",
    "_ZN4leak4main17h0123456789abcdefE": "leak::main",
    "_ZN4leak4main17h0123456789abcdefE.llvm.123": "leak::main",
    "_ZN52_$LT$leak..Shelf$LT$T$GT$$u20$as$u20$leak..Stock$GT$5stock17h0123456789abcdefE":
        "<leak::Shelf<> as leak::Stock>::stock",
    "_RINvCs1234_4leak4growhEB2_": "leak::grow",
    "_Z_not_mangled": "_Z_not_mangled",
    "_start": "_start",
    "JS:*render (a<b) /srv/app.js:3": "JS:*render (a<b) /srv/app.js:3",
}


def names_of(symbols, tmp_path, *flags):
    dump = save(tmp_path / "dump.json", made_up([(1, 0, symbol) for symbol in symbols]))
    return [one["function"] for one in named(dump, *flags)["tables"]["memory_stacks"]]


def test_short_names_have_no_arguments_return_type_or_hash(tmp_path):
    assert dict(zip(SHORT_NAMES, names_of(SHORT_NAMES, tmp_path))) == SHORT_NAMES


def test_every_function_of_the_cpp_library_is_shortened_and_can_be_had_in_full(tmp_path):
    library = run("g++", "-print-file-name=libstdc++.so").stdout.strip()
    symbols = re.findall(r" [TW] (_ZN\w+)", run("nm", "-D", library).stdout)
    assert len(symbols) > 3000
    expected = run("c++filt", "--no-verbose", input="\n".join(symbols)).stdout.splitlines()
    assert names_of(symbols, tmp_path, "--full-names") == expected
    shape = re.compile(r"(\w+(<>)?::)+(~?\w+(<>)?|operator[^,]*)")
    assert [name for name in names_of(symbols, tmp_path) if not shape.fullmatch(name)] == []
