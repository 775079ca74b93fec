package mirror

import (
	"path"
	"slices"
	"strings"

	"harness/mountd/internal/ignore"
)

// Why a change is held back.
const (
	isGitFolder    = "it is a git folder"
	makesGit       = "it would make a git folder"
	gitTrusts      = "the host's git runs it, or reads settings from it"
	isOwnRules     = "only the host's .harnessignore counts"
	passesForRules = "some filesystems take it for a .gitignore"
)

// gitMarkers are the names by which git knows its folders, in lower case.
var gitMarkers = []string{"head", "objects", "refs", "commondir"}

// holdBack spares the host the changes that its git would act on. Names are
// compared without case, as some filesystems do.
func (p *plan) holdBack() {
	made := p.gitFoldersMade()
	reasons := map[*step]string{}
	changed := map[*step]bool{} // at or below it
	for _, s := range slices.Backward(p.steps) {
		if s.changesHost() || changed[s] {
			changed[s], changed[s.parent] = true, true
		}
	}
	for _, s := range p.steps {
		if !changed[s] {
			continue
		}
		why := reasons[s.parent]
		if why == "" {
			if why = p.whyHeld(s, made); why != "" {
				p.held = append(p.held, Held{s.path, why})
			}
		}
		reasons[s], s.hostSpared = why, why != ""
	}
}

func (p *plan) whyHeld(s *step, made map[string]bool) string {
	name, base := strings.ToLower(s.path), strings.ToLower(path.Base(s.path))
	switch {
	case ignore.IsGitName(base) || s.host.isFolder() && p.host.isGitFolder(s.path):
		return isGitFolder
	case made[name] || made["."] && slices.Contains(gitMarkers, name) && !s.host.exists():
		return makesGit
	case base == ignore.HarnessFile:
		return isOwnRules
	case base == ignore.GitFile && !isRuleFile(s.path):
		return passesForRules
	}
	for _, trusted := range p.project.trusted {
		// A link on the way to it would lead git to a file of the guest's choice.
		if trusted = strings.ToLower(trusted); name == trusted || ignore.Within(trusted, name) && s.changesHost() && s.goal.hasContent() {
			return gitTrusts
		}
	}
	return ""
}

// gitFoldersMade returns, in lower case, the folders that git would take for its
// own once the plan was carried out.
func (p *plan) gitFoldersMade() map[string]bool {
	gained, spelling := map[string]bool{}, map[string][]string{}
	for _, s := range p.steps {
		if name := strings.ToLower(s.path); s.changesHost() && !s.host.exists() && slices.Contains(gitMarkers, path.Base(name)) {
			gained[name] = true
			spelling[path.Dir(name)] = append(spelling[path.Dir(name)], path.Dir(s.path))
		}
	}
	made := map[string]bool{}
	for dir, spellings := range spelling {
		made[dir] = looksLikeGit(func(marker string) bool {
			return gained[join(dir, strings.ToLower(marker))] ||
				slices.ContainsFunc(spellings, func(real string) bool { return p.host.has(join(real, marker)) })
		})
	}
	return made
}
