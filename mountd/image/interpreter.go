package image

// Interpreter names the built-in image that has a Jupyter kernel and libraries for
// data. It is the name that the SDK e2b-code-interpreter asks for.
const Interpreter = "code-interpreter-v1"

// jupyterSystem is the image dev, with what it takes to analyse data and to plot it.
func jupyterSystem() system {
	s := devSystem()
	s.packages = append(s.packages,
		"python3-ipykernel", "python3-jupyter-client", "python3-tornado",
		"python3-numpy", "python3-pandas", "python3-scipy", "python3-sklearn", "python3-sympy", "libopenblas0-pthread",
		"python3-matplotlib", "python3-pil", "python3-seaborn",
		"python3-bs4", "python3-jinja2", "python3-openpyxl", "python3-requests", "python3-tabulate", "python3-yaml")
	return s
}
