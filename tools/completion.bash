# Bash completion for heapledger. Commands, flags and their values are read from --help, so they
# are always those of the installed version. It works with or without the bash-completion package.
# shellcheck shell=bash

# The helpers share _heapledger's local variables.
_heapledger_offer() {
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen "$@" -- "$current")
}

_heapledger_offer_files() {
	compopt -o filenames 2>/dev/null
	_heapledger_offer "${1:--f}"
}

# Takes a pattern for the state.
_heapledger_offer_pids() {
	_heapledger_offer -W "$("$program" list 2>/dev/null |
		sed -nE "s/^ *([0-9]+) +([0-9]+ +|unknown +)?($1) .*/\1/p")"
}

# Anybody can choose a program's name, and compgen expands its words, so only plain ones are taken.
_heapledger_offer_programs() {
	[[ $current ]] || return 0
	_heapledger_offer -W "$("$program" list --format json 2>/dev/null |
		sed -nE 's/^[{]"pid":[0-9]+,"command":"([A-Za-z0-9_.+-]+)".*/\1/p' | sort -u)"
}

_heapledger_offer_commands() {
	_heapledger_offer -W "$("$program" --help | sed -nE '/^Commands:/,/^$/s/^  ([a-z]+) .*/\1/p')"
}

# Prints what the help calls a flag's value, or nothing for a switch.
_heapledger_argument_of() {
	local name argument
	while read -r name argument; do
		[[ $name == "$1" ]] && echo "$argument"
	done <<<"$flags"
}

_heapledger_offer_values() {
	case $1 in
	*\|*) _heapledger_offer -W "${1//|/ }" ;;&
	*FILE* | *PATH*) _heapledger_offer_files ;;
	*DIR*) _heapledger_offer_files -d ;;
	esac
}

_heapledger_offer_operands() {
	case $command:${#operands[@]}:${operands[0]-} in
	profile:0:*)
		_heapledger_offer -W "top pprof folded"
		_heapledger_offer_pids running
		;;
	profile:1:[0-9]*) _heapledger_offer -W "on off flush" ;;
	profile:*:[a-z]*)
		_heapledger_offer_files
		_heapledger_offer_pids '[a-z]+'
		_heapledger_offer_programs
		;;
	list:0:*) _heapledger_offer_files ;;
	attach:0:*) _heapledger_offer -W "$(cd /proc && echo [0-9]*)" ;;
	reset:0:* | detach:0:*) _heapledger_offer_pids running ;;
	report:0:* | explain:0:* | leaks:0:* | record:0:* | top:0:* | diff:[01]:* | sql:*)
		_heapledger_offer_pids '[a-z]+'
		_heapledger_offer_programs
		# Pids would be lost among all the files.
		[[ -z $current && ${#COMPREPLY[@]} -gt 0 ]] || _heapledger_offer_files
		;;
	esac
}

# Takes the place of the word at which the program to run starts.
_heapledger_offer_program() {
	if declare -F _command_offset >/dev/null; then
		_command_offset "$1"
	elif (($1 == COMP_CWORD)); then
		_heapledger_offer_files -c
	else
		_heapledger_offer_files
	fi
}

_heapledger() {
	local program=${1/#\~\//$HOME/} current=$2 command=${COMP_WORDS[1]}
	local flags word i argument='' operands=()
	COMPREPLY=()

	if ((COMP_CWORD == 1)) || [[ $command == help && $COMP_CWORD == 2 ]]; then
		[[ $current == -* ]] && _heapledger_offer -W "--help --version"
		_heapledger_offer_commands
		return 0
	fi
	flags=$("$program" help "$command" 2>/dev/null | sed -nE 's/^  (--[a-z-]+ ?[^ ]*).*/\1/p')
	for ((i = 2; i <= COMP_CWORD; i++)); do
		word=${COMP_WORDS[i]}
		if [[ $command == run && -z $argument ]]; then
			if [[ $word == -- ]] && ((i < COMP_CWORD)); then
				_heapledger_offer_program $((i + 1))
				return 0
			elif [[ $word != -* ]]; then
				_heapledger_offer_program "$i"
				return 0
			fi
		fi
		# Bash splits --flag=value into three words.
		if ((i == COMP_CWORD)) || [[ $word == = ]]; then
			continue
		elif [[ $argument ]]; then
			argument=''
		elif [[ $word == -* ]]; then
			argument=$(_heapledger_argument_of "$word")
		else
			operands+=("$word")
		fi
	done

	if [[ $argument ]]; then
		_heapledger_offer_values "$argument"
	elif [[ $current == -* ]]; then
		_heapledger_offer -W "$(cut -d ' ' -f 1 <<<"$flags")"
	else
		_heapledger_offer_operands
	fi
	return 0
}

complete -F _heapledger heapledger
