# Postfix in compose.yaml. Mail for any address at example.com goes through spamd into one Maildir.
FROM debian:bookworm-slim
RUN apt-get update \
 && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends postfix \
 && rm -r /var/lib/apt/lists/*

# The lines for a single host, with containers in place of loopback.
ARG NETWORK
ARG SPAMD
COPY postfix/after-queue.master.cf /tmp/
RUN postconf -MX smtp/inet \
 && sed -e "s/\[127.0.0.1\]:10025/[$SPAMD]:10025/" -e 's/^127.0.0.1:10026/10026/' \
        -e 's/smtp_bind_address=127.0.0.1/smtp_bind_address=/' -e "s|127.0.0.0/8|$NETWORK|g" \
        /tmp/after-queue.master.cf >> /etc/postfix/master.cf \
 && postconf -F '*/*/chroot=n'

RUN install --directory --owner mail --group mail /var/mail/inbox \
 && postconf -e myhostname=mx.example.com mydestination= mynetworks=127.0.0.0/8 \
        inet_interfaces=all inet_protocols=ipv4 smtpd_peername_lookup=no \
        smtpd_tls_security_level=none alias_maps= maillog_file=/dev/stdout \
        virtual_mailbox_domains=example.com virtual_mailbox_base=/var/mail \
        virtual_mailbox_maps=static:inbox/ virtual_minimum_uid=1 \
        virtual_uid_maps="static:$(id -u mail)" virtual_gid_maps="static:$(id -g mail)" \
        default_transport='error:this site sends no mail out'
CMD ["postfix", "start-fg"]
