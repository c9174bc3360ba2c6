# The repository's rules for a branch's name. It exits with 1, and says why, if the agent's answer breaks one.
ticket=$(cat "$ASI_INPUT")
name=$(cat "$ASI_OUTPUT")
status=0
refuse() { echo "$1"; status=1; }

case $ticket in
  Bug*) kind=fix ;;
  Docs*) kind=docs ;;
  *) kind=feat ;;
esac
case $name in
  "$kind"/*) ;;
  *) refuse "A ${ticket%%[ :]*} ticket's branch must start with $kind/." ;;
esac

number=$(printf '%s' "$ticket" | sed -n 's/^[A-Za-z]* #\([0-9]*\):.*/\1/p')
if [ -n "$number" ]; then
  case ${name#*/} in
    gh-"$number"-*) ;;
    *) refuse "If the ticket has a number, gh-NUMBER- must come right after the slash, as in $kind/gh-$number-some-words." ;;
  esac
else
  case $name in
    *gh-*) refuse "A ticket with no number gets no gh- part." ;;
  esac
fi

if [ "$(printf '%s' "$name" | LC_ALL=C tr -d 'a-z0-9-')" != / ]; then
  refuse "A name has one slash, and otherwise only lower-case letters, digits and hyphens."
fi
exit $status
