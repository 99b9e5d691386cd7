<?xml version="1.0" encoding="UTF-8"?>
<!-- The compiler, its library for WASI and the linter, for tests/toolchains/kotlin.sh to fetch. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>wasmill</groupId>
  <artifactId>kotlin-command</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <properties>
    <kotlin.version>2.4.21</kotlin.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.jetbrains.kotlin</groupId>
      <artifactId>kotlin-compiler</artifactId>
      <version>${kotlin.version}</version>
    </dependency>
    <dependency>
      <groupId>org.jetbrains.kotlin</groupId>
      <artifactId>kotlin-stdlib-wasm-wasi</artifactId>
      <version>${kotlin.version}</version>
      <type>klib</type>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <configuration>
          <stripVersion>true</stripVersion>
          <!-- Not a dependency, since it holds another version of the compiler. -->
          <artifactItems>
            <artifactItem>
              <groupId>com.pinterest.ktlint</groupId>
              <artifactId>ktlint-cli</artifactId>
              <version>1.8.0</version>
              <classifier>all</classifier>
              <outputDirectory>${outputDirectory}/linter</outputDirectory>
            </artifactItem>
          </artifactItems>
        </configuration>
      </plugin>
    </plugins>
  </build>
</project>
