#!/usr/bin/env bash
# Install dcsim as a stranger would, outside the checkout, make it read-only, and run it.
# Usage: scripts/check_install.sh wheel|git
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'chmod -R u+w "$work"; rm -rf "$work"' EXIT
cd "$work"

"${PYTHON:-python3}" -m venv env
source="git+file://$checkout"
if [ "${1:?give wheel or git}" = wheel ]; then
  env/bin/pip wheel --quiet --no-deps --wheel-dir dist "$source"
  source=$(echo dist/*.whl)
fi
env/bin/pip install --quiet --constraint "$checkout/constraints.txt" "$source"
chmod -R a-w env/lib/python*/site-packages/{dcsim,agents,trace_tools}

dcsim=(env XDG_CACHE_HOME="$work/cache" env/bin/dcsim)
if [ "$(id -u)" = 0 ]; then # root would write there all the same
  dcsim=(setpriv --bounding-set=-dac_override "${dcsim[@]}")
fi
time "${dcsim[@]}" demo
for preset in thesis thesis-appendix regions maze single-goal two-goals four-rooms; do
  "${dcsim[@]}" train "$preset" --episodes 4 --runtime inline -o "$preset" >/dev/null
  test -s "$preset/report.html"
done
for preset in batch packing fleet; do
  "${dcsim[@]}" simulate "$preset" -p local --episodes 1 >/dev/null
done
test -z "$(find env -name '*.nbi' -path '*/dcsim/*')"
echo "The $1 install works."
