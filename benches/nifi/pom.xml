<!-- Only a list of downloads. The harness sets nifi.version. -->
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>larder</groupId>
  <artifactId>nifi-peer</artifactId>
  <version>0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.apache.nifi</groupId>
      <artifactId>nifi-distributed-cache-services-nar</artifactId>
      <version>${nifi.version}</version>
      <type>nar</type>
      <exclusions>
        <exclusion>
          <groupId>*</groupId>
          <artifactId>*</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <!-- Brings the libraries that NiFi's framework would provide. -->
    <dependency>
      <groupId>org.apache.nifi</groupId>
      <artifactId>nifi-mock</artifactId>
      <version>${nifi.version}</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId>
      <artifactId>slf4j-simple</artifactId>
      <version>2.0.17</version>
    </dependency>
  </dependencies>
</project>
