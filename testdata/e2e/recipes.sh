# Runs every sh block of docs/recipes.md, in order, as one script. Each recipe
# ends with a test of its own result.
sed -n '/^```sh$/,/^```$/{/^```/!p}' "$E2E/../../docs/recipes.md" |
	sed "s|/harness|$H|g; s|\bdemo\b|$BOX|g" >recipes
sh -e recipes
