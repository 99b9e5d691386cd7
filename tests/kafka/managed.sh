# shellcheck shell=bash disable=SC2154 # The variables come from `broker`, which sources this.
# The broker that behaves like a managed service.

is_managed() { grep -qs ^create.topic.policy.class.name= server.properties; }

# Puts plugins/ on the class path, and compiles it unless the cache has these very sources.
use_plugins() {
  local sources=("$here"/plugins/*.java) hash classes
  hash=$(cat "${sources[@]}" | sha256sum)
  classes=$jars-plugins-${hash:0:16}
  [[ -d $classes ]] || (
    flock 9
    [[ -d $classes ]] && exit
    need "A JDK" default-jdk-headless have javac
    rm -rf "$classes.partial"
    javac --release 17 -proc:none -cp "$jars/*" -d "$classes.partial" "${sources[@]}" >&2
    mv "$classes.partial" "$classes"
  ) 9>"$jars.lock"
  class_path+=:$classes
}
